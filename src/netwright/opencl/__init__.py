"""Thresholding on OpenCL devices. Drivers abort and hang, so only a child process ever loads one."""
