"""What `RemoteGraph` is made of."""
