"""The suite file and its datasets: their shape, and the objects that they become."""
