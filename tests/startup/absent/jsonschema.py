raise ImportError("a plain install lacks it: see tests/startup/sitecustomize.py")
