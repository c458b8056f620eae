"""What can be told about a project's tests from their files alone, without running them."""
