"""`bench`: runs public benchmarks, with the whole machine or with the model alone, and scores the results."""
