package pubsub

import (
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
)

func TestPoolOpensConnectionsForStreamsAndForBytes(t *testing.T) {
	endpoint := startPubSub(t)
	for name, test := range map[string]struct{ calls, bytes, connections, mostCalls int }{
		"small calls share one":         {streamsPerConnection, 1000, 1, streamsPerConnection},
		"the stream limit":              {streamsPerConnection + 1, 1000, 2, streamsPerConnection},
		"large calls spread":            {6, busyBytes / 2, 3, 2},
		"evenly, once all are busy":     {5 * spreadConnections, busyBytes, spreadConnections, 5},
		"and never past a stream limit": {streamsPerConnection*spreadConnections + 1, busyBytes, spreadConnections + 1, streamsPerConnection},
	} {
		pool := newPool(endpoint, grpc.WithTransportCredentials(insecure.NewCredentials()))
		defer pool.Close()
		for round := range 2 { // the second finds the same connections free again
			var held []*pooledConn
			most := 0
			for range test.calls {
				conn, err := pool.acquire(test.bytes)
				if err != nil {
					t.Fatal(err)
				}
				held, most = append(held, conn), max(most, conn.streams)
			}
			if len(pool.conns) != test.connections || most > test.mostCalls {
				t.Errorf("%s, round %d: %d connections with up to %d calls, want %d with %d", name, round, len(pool.conns), most, test.connections, test.mostCalls)
			}
			for _, conn := range held {
				pool.release(conn, test.bytes)
			}
		}
	}
}
