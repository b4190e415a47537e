"""Posts a refund with the HTTP library that the first argument names, and prints the reply."""

import importlib
import sys
import urllib.request

library, url = sys.argv[1:]
body = b'{"order": 7}'
if library == "urllib":
    print(urllib.request.urlopen(url, body).read().decode())
elif library == "requests":
    print(importlib.import_module(library).post(url, data=body).text)
else:
    print(importlib.import_module(library).post(url, content=body).text)
