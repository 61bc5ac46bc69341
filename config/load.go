package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/viper"
)

const variablePrefix = "TOPICFERRY_"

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
		return nil, &InvalidError{Problems: r.sorted()}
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
	root := readDocument(r, data)
	if root == nil {
		return nil, &InvalidError{Problems: r.sorted()}
	}
	written := walker{r}.section(root, reflect.TypeFor[Config](), "")
	if r.failed[""] {
		return nil, &InvalidError{Problems: r.sorted()}
	}

	layers := viper.New()
	setDefaults(layers)
	override(layers, r)
	cfg := new(Config)
	err := errors.Join(layers.MergeConfigMap(written), layers.Unmarshal(cfg, viper.DecodeHook(decodeText)))
	if err != nil {
		r.reject(0, "", fmt.Sprintf("cannot decode the file: %v", err), "report this as a bug in topicferry")
		return nil, &InvalidError{Problems: r.sorted()}
	}

	top := section{report: r}
	cfg.inheritDefaults(top)
	cfg.checkAll(top)
	if r.errors > 0 {
		return nil, &InvalidError{Problems: r.sorted()}
	}
	cfg.warnings = r.sorted()
	return cfg, nil
}

// bindVariables binds each key outside a list of sections whose variable holds a good value.
// Viper's AutomaticEnv would reach only the keys that the file or a default mentions.
func bindVariables(layers *viper.Viper, r *report) {
	known := []string{variablePrefix + "CONFIG"}
	for _, leaf := range leafFields(reflect.TypeFor[Config]()) {
		if isListOfSections(leaf.typ) {
			continue
		}
		name := VariableOf(leaf.key)
		known = append(known, name)
		text := os.Getenv(name)
		if text == "" {
			continue
		}
		from := origin{variable: name, key: leaf.key}
		for key := range r.origins {
			if strings.HasPrefix(key, leaf.key+"[") {
				delete(r.origins, key)
			}
		}
		r.origins[leaf.key] = from
		if _, bad := parseScalar(text, leaf.typ); bad != nil {
			r.add(SeverityError, from, bad.Cause, bad.Cure)
			r.failed[leaf.key] = true
			continue
		}
		layers.MustBindEnv(leaf.key, name)
	}
	warnOfStrayVariables(r, known)
}

// decodeText converts variables, the only values that reach viper as text. It replaces viper's own hooks.
func decodeText(from, to reflect.Value) (any, error) {
	if from.Kind() != reflect.String || to.Kind() == reflect.Pointer {
		return from.Interface(), nil
	}
	value, bad := parseScalar(from.String(), to.Type())
	if bad != nil {
		return nil, bad
	}
	return value.Interface(), nil
}
