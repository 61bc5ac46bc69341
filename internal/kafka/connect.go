// Package kafka connects to a Kafka cluster as the config says, and asks it the questions that every command has.
package kafka

import (
	"cmp"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/plugin/kzap"
	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/auth"
)

// A Dialer makes clients of one cluster. They share their certificates and tokens.
type Dialer struct {
	options []kgo.Opt
	codec   kgo.CompressionCodec
	log     *zap.Logger
	rack    string
	// eventHubs is true for Azure's service, which goes by its host name.
	eventHubs bool
	noBrokers bool
	// throttles are those of the clients that write.
	throttles Throttles
}

// NewDialer reads the credentials. It does not connect.
func NewDialer(cfg config.Kafka, log *zap.Logger) (*Dialer, error) {
	log = cmp.Or(log, zap.NewNop())
	settings, err := auth.KafkaSettings(cfg)
	if err != nil {
		return nil, err
	}
	first := settings.First
	brokers := &socketDialer{logsIn: first.SASL.Mechanism != ""}
	if first.Encrypted() {
		brokers.tls, err = auth.Watch(log, settings, loadTLS)
		if err != nil {
			return nil, err
		}
	}
	options := []kgo.Opt{
		kgo.SeedBrokers(first.Brokers...),
		kgo.ClientID(cmp.Or(first.ClientID, "topicferry")),
		kgo.DisableClientMetrics(),
		kgo.Dialer(brokers.dial),
		// franz-go takes an early hang-up for a mistake, though a restarting broker does the same. Our dialer finds out.
		kgo.AlwaysRetryEOF(),
	}
	if brokers.logsIn {
		logins, err := auth.Watch(log, settings, loadLogin)
		if err != nil {
			return nil, err
		}
		login := &rotatingLogin{name: logins.Get().Name(), logins: logins}
		options = append(options, kgo.SASL(login), kgo.WithHooks(login))
	}
	eventHubs := first.IsEventHubs()
	return &Dialer{
		options: options, codec: Codec(cfg.Compression), log: log.Named("kafka"),
		rack: first.Rack, eventHubs: eventHubs, noBrokers: len(first.Brokers) == 0,
	}, nil
}

// Rack is the zone that this process is in, or empty. No client names it by itself, so checks always read from leaders.
func (d *Dialer) Rack() string { return d.rack }

// Log is the log of what concerns Kafka.
func (d *Dialer) Log() *zap.Logger { return d.log }

// RequestBytes lowers the bytes of batches wanted in one produce request to what the cluster takes.
// Event Hubs hangs up on a request of more than 1,046,528 bytes, framing included.
func (d *Dialer) RequestBytes(wanted int) int {
	if d.eventHubs {
		return min(wanted, 900_000)
	}
	return wanted
}

// Client returns a new client, which connects on first use.
func (d *Dialer) Client(extra ...kgo.Opt) (*kgo.Client, error) {
	if d.noBrokers {
		return nil, errors.New("this command needs routes and kafka.brokers, and the config has only Pub/Sub's topics")
	}
	// NewClient writes to this option's list of codecs, so clients cannot share it.
	own := []kgo.Opt{kgo.ProducerBatchCompression(d.codec), kgo.WithHooks(&throttleWatch{throttles: &d.throttles})}
	// franz-go's log shows only at debug level. Its warnings repeat per client and guess at causes,
	// while the errors behind them reach our callers. Its own debug level is a line per request.
	if d.log.Core().Enabled(zap.DebugLevel) {
		own = append(own, kgo.WithLogger(kzap.New(d.log, kzap.Level(kgo.LogLevelInfo))))
	}
	return kgo.NewClient(slices.Concat(d.options, own, extra)...)
}

// Codec returns the codec that a kafka.compression value names.
func Codec(name string) kgo.CompressionCodec {
	switch name {
	case "gzip":
		return kgo.GzipCompression()
	case "snappy":
		return kgo.SnappyCompression()
	case "lz4":
		return kgo.Lz4Compression()
	case "zstd":
		return kgo.ZstdCompression()
	default:
		return kgo.NoCompression()
	}
}

func loadTLS(cfg config.Kafka, read auth.ReadFile) (auth.TLS, error) {
	return auth.LoadTLS("Kafka", cfg.TLS, read)
}
