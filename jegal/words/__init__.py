"""Words with times: transcript readers and WhisperX."""
