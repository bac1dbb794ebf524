"""The same work in other libraries, as fast as a skilled user would make it."""
