"""An application on Google's Python client, for the runbook test.

It writes each message of a subscription to stdout as a line of JSON, and acks it once a line comes back on stdin.
When stdin ends it leaves the rest unacked, sends the acks that are due, and exits.
"""

import base64
import json
import os
import sys
import threading

from google.cloud.pubsub_v1 import SubscriberClient
from google.cloud.pubsub_v1.subscriber.message import Message
from google.cloud.pubsub_v1.types import FlowControl

# A lease must not lapse while the machine is busy: the message would repeat, through no fault of a handover.
LEASE_SECONDS = 120


def main() -> None:
    if not os.environ.get("PUBSUB_EMULATOR_HOST"):
        sys.exit("set PUBSUB_EMULATOR_HOST; without it the client would call Google")
    turn, stopping = threading.Lock(), threading.Event()

    def handle(message: Message) -> None:
        with turn:
            if stopping.is_set():
                return
            data = base64.b64encode(message.data).decode()
            print(json.dumps({"ID": message.message_id, "Key": message.ordering_key, "Data": data}), flush=True)
            if sys.stdin.readline():
                message.ack()
            else:
                stopping.set()

    with SubscriberClient() as client:
        flow = FlowControl(min_duration_per_lease_extension=LEASE_SECONDS)
        receiving = client.subscribe(sys.argv[1], handle, flow_control=flow, await_callbacks_on_shutdown=True)
        receiving.add_done_callback(lambda _: stopping.set())
        stopping.wait()
        receiving.cancel()
        receiving.result()


if __name__ == "__main__":
    main()
