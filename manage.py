#!/usr/bin/env python
from lineup.cli import main

if __name__ == "__main__":
    main()
