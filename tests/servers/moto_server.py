"""moto's S3 on a free loopback port, which it prints. It runs until its standard input closes.

moto checks the condition of a put and then writes, with no lock between the two, so two racing
requests can both win. Here it serves one request at a time, which makes them atomic as on S3.
"""

import io
import logging
import os
import sys
import threading

from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server
from werkzeug.wsgi import get_input_stream


def main():
    app, turn = create_backend_app("s3"), threading.Lock()

    def one_at_a_time(environ, start_response):
        environ["wsgi.input"] = io.BytesIO(get_input_stream(environ).read())
        with turn:
            return list(app(environ, start_response))

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, one_at_a_time, threaded=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.port, flush=True)
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
