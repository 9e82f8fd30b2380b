"""What tournaments, training and evolution share: agents, schedules and stored play."""
