"""Microsoft's own SDK as an endpoint: `CONNECTION_STRING QUEUE [COUNT]`.

With a count, it receives that many messages and prints them. Otherwise it sends those on its standard input. Each is a
line of JSON.
"""

import json
import sys

from azure.servicebus import ServiceBusClient, ServiceBusMessage

with ServiceBusClient.from_connection_string(sys.argv[1]) as client:
    if len(sys.argv) == 3:
        lines = map(json.loads, sys.stdin)
        messages = [ServiceBusMessage(it["body"], application_properties=it["headers"]) for it in lines]
        with client.get_queue_sender(sys.argv[2]) as sender:
            sender.send_messages(messages[0])
            sender.send_messages(messages[1:])
    else:
        with client.get_queue_receiver(sys.argv[2]) as receiver:
            assert receiver.peek_messages(), "there is nothing to peek at"
            for _ in range(int(sys.argv[3])):
                message = next(receiver)
                receiver.renew_message_lock(message)
                properties = (message.application_properties or {}).items()
                headers = {name.decode(): value.decode() for name, value in properties}
                print(json.dumps({"headers": headers, "body": str(message), "content_type": message.content_type}))
                receiver.complete_message(message)
