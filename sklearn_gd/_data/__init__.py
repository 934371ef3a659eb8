"""The data layer. Its one job: run a function over blocks of rows and add the results."""
