"""The parts of the pytest plug-in that are loaded once it is asked for."""
