"""The real parts that tests run on, and the scripted stand-ins for paid services."""
