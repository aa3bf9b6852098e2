"""The public function of each command, and the report-returning variants that `cli` prints."""
