"""Working out, from the files of a commit, the kit that its project needs."""
