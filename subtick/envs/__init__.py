"""What is true in an episode: suites, paths, the two engines and the Gymnasium faces."""
