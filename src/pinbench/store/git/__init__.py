"""Git's formats on disk, read and written without any configuration, filter or hook."""
