"""The script that `arena view` hands to Streamlit: an installed package has no app.py."""

from arena.viewer.main import main

main()
