"""The picture of a night: what there is to show, which stretch of time, and where each thing goes."""
