"""What spreads a run over processes: learners on Ray, workers, and vLLM servers."""
