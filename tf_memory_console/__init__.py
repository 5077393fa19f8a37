"""The console and the command line: two thin views of `tf_memory`."""
