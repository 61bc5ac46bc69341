package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/spf13/viper"
)

// Load reads the YAML file at path, applies TOPICFERRY_* variables and defaults, and checks the result
// without using the network. Its error is an *InvalidError, also when the file cannot be read.
func Load(path string) (*Config, error) {
	r := newReport(path)
	data, err := readLimited(path)
	if err != nil {
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err
		}
		cure := "name a readable file with --config or TOPICFERRY_CONFIG"
		if errors.Is(err, fs.ErrNotExist) {
			cure = "write one with topicferry init, or name it with --config or TOPICFERRY_CONFIG"
		}
		r.reject(0, "", "cannot read the file: "+err.Error(), cure)
		return nil, r.err()
	}
	return build(r, data, bindVariables)
}

// Parse is Load for a configuration in memory, which its problems call name.
// It ignores TOPICFERRY_* variables, so they cannot point a demo or a test at a real cluster.
func Parse(name string, data []byte) (*Config, error) {
	return build(newReport(name), data, func(*viper.Viper, *report) {})
}

// Warnings returns what Load or Parse found doubtful but not wrong.
func (c *Config) Warnings() []Diagnostic {
	return slices.Clone(c.warnings)
}

// readLimited reads one byte more than a file may have, so that an endless one is refused too.
func readLimited(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	return data, errors.Join(err, file.Close())
}

func build(r *report, data []byte, override func(*viper.Viper, *report)) (*Config, error) {
	written := readSettings(r, data)
	if r.failed[""] {
		return nil, r.err()
	}

	layers := viper.New()
	for key, value := range builtInDefaults {
		layers.SetDefault(key, value)
	}
	override(layers, r)
	cfg := new(Config)
	err := errors.Join(layers.MergeConfigMap(written), layers.Unmarshal(cfg, viper.DecodeHook(decodeText)))
	if err != nil {
		r.reject(0, "", fmt.Sprintf("cannot decode the file: %v", err), "report this as a bug in topicferry")
		return nil, r.err()
	}

	top := section{report: r}
	cfg.inheritDefaults(top)
	cfg.checkAll(top)
	if r.errors > 0 {
		return nil, r.err()
	}
	cfg.warnings = r.sorted()
	return cfg, nil
}
