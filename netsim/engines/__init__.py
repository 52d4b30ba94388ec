"""The engines that run a plan: zmq, discrete and array."""
