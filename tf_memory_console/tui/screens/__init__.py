"""The full screens: the browser, the doctor, find, history and retention."""
