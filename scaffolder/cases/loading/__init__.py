"""The steps by which `loader` turns a file's records into cases."""
