// Command topicferry moves records between Apache Kafka and Google Cloud Pub/Sub.
package main

import (
	"context"
	"os"
)

func main() {
	ctx, stop := cancelOnSignal(context.Background(), os.Stderr)
	code := newApp(os.Stdin, os.Stdout, os.Stderr).execute(ctx, os.Args[1:])
	stop()
	os.Exit(code)
}
