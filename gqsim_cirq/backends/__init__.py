"""Where circuits run: backend resolution, usage tracking, job splitting and recording."""
