"""The viewer: `streamlit run app.py [-- FOLDER]`."""

from arena.viewer.main import main

main()
