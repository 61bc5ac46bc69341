// Package auth reads the certificates, secrets and tokens that a config names, and notices when their files change.
package auth

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"sync"

	"go.uber.org/zap"

	"github.com/topicferry/topicferry/config"
)

// ReadFile reads a file for Watch, which then keeps an eye on it.
type ReadFile = func(path string) ([]byte, error)

// Watched is a value made from files, and made again when one of them has changed. It compares contents
// on each use, which is once per connection: that sees through symlink swaps and coarse timestamps alike.
type Watched[T any] struct {
	log  *zap.Logger
	load func(ReadFile) (T, error)

	mu    sync.Mutex
	value T
	// digests describe the files of the last attempt, good or bad.
	digests map[string][sha256.Size]byte
}

// Watch makes a value with load, and notes the files that load reads.
func Watch[T any](log *zap.Logger, load func(ReadFile) (T, error)) (*Watched[T], error) {
	w := &Watched[T]{log: log, load: load}
	return w, w.reload()
}

// Get returns the value, made again first if a file has changed.
func (w *Watched[T]) Get() T {
	w.mu.Lock()
	defer w.mu.Unlock()
	for path, digest := range w.digests {
		if data, _ := os.ReadFile(path); sha256.Sum256(data) == digest { // an unreadable file counts as empty
			continue
		}
		if err := w.reload(); err != nil {
			w.log.Warn("a changed credential file cannot be used; keeping the last good one", zap.String("file", path), zap.Error(err))
		} else {
			w.log.Info("new connections use a changed credential file", zap.String("file", path))
		}
		break
	}
	return w.value
}

func (w *Watched[T]) reload() error {
	w.digests = map[string][sha256.Size]byte{}
	value, err := w.load(func(path string) ([]byte, error) {
		data, err := os.ReadFile(path)
		if _, seen := w.digests[path]; !seen {
			w.digests[path] = sha256.Sum256(data)
		}
		return data, err
	})
	if err == nil {
		w.value = value
	}
	return err
}

// ReadSecret returns a secret from its file, if it has one, without the line break that editors and echo add.
func ReadSecret(read ReadFile, inline config.Secret, path string) (string, error) {
	if path == "" {
		return strings.TrimRight(string(inline), "\r\n"), nil
	}
	data, err := read(path)
	if err != nil {
		return "", fmt.Errorf("cannot read a secret: %w", err)
	}
	secret := strings.TrimRight(string(data), "\r\n")
	if secret == "" {
		return "", fmt.Errorf("the secret file %s is empty", path)
	}
	return secret, nil
}

// A shape is what may not change while the process runs.
type shape struct {
	mechanism                                 config.Mechanism
	encrypted, hasCA, hasIdentity, checksName bool
}

// ShapeOf returns the shape of a connection with these settings.
func ShapeOf(s config.Security) shape {
	return shape{
		mechanism:   s.SASL.Mechanism,
		encrypted:   s.Encrypted(),
		hasCA:       s.TLS.CA != "" || s.TLS.CAFile != "",
		hasIdentity: s.TLS.Cert != "" || s.TLS.CertFile != "" || s.TLS.KeystoreFile != "",
		checksName:  !s.TLS.SkipHostnameCheck,
	}
}
