package rawproto

// MaxPublishBytes is the most that Pub/Sub takes in one request, and so in one message.
const MaxPublishBytes = 10_000_000
