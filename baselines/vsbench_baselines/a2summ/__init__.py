"""A2Summ: attention within the video and within its text, and across them where they align."""
