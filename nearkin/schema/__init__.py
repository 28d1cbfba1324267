"""Events, queries, conditions, answers and errors: what every interface exchanges."""
