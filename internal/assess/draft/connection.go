package draft

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/ui/yamlpage"
)

// A connectionWriter copies the kafka and pubsub sections by their tags, so that a new key cannot be forgotten.
type connectionWriter struct {
	options Options
	// wroteSecret says that the page now holds one.
	wroteSecret bool
}

func (w *connectionWriter) write(p *yamlpage.Page) error {
	defaults, err := config.Parse("defaults", []byte("{kafka: {brokers: ['-:1']}, pubsub: {project: p}}"))
	if err != nil {
		return err
	}
	defaults.Kafka.Brokers, defaults.PubSub.Project = nil, ""
	cluster, service := w.options.Config.Kafka, w.options.Config.PubSub
	// Load has copied the brokers from the properties file. They are left out, so that a change to that file still counts.
	withoutBrokers := cluster
	withoutBrokers.Brokers = nil
	if fromFile, err := withoutBrokers.WithProperties(config.ReadFile); err == nil && slices.Equal(fromFile.Brokers, cluster.Brokers) {
		cluster = withoutBrokers
	}
	if os.Getenv(config.VariableOf("kafka.instance_id")) != "" {
		cluster.InstanceID = "" // each replica has its own
	}
	if os.Getenv(config.VariableOf("kafka.rack")) != "" {
		cluster.Rack = "" // that is the zone of this machine
	}
	p.Line(0, "kafka:")
	w.section(p, 1, "kafka", reflect.ValueOf(cluster), reflect.ValueOf(defaults.Kafka))
	p.Line(0, "pubsub:")
	w.section(p, 1, "pubsub", reflect.ValueOf(service), reflect.ValueOf(defaults.PubSub))
	if service.Endpoint == defaults.PubSub.Endpoint {
		p.Comment(1, "Pub/Sub keeps order only within a region. Name the one that the bridge runs in:")
		p.Comment(1, "endpoint: us-east1-pubsub.googleapis.com:443")
	}
	return nil
}

// section writes the keys of a struct that differ from their defaults.
func (w *connectionWriter) section(p *yamlpage.Page, depth int, path string, settings, defaults reflect.Value) {
	for field := range settings.Type().Fields() {
		key, option, _ := strings.Cut(field.Tag.Get("mapstructure"), ",")
		value, usual := settings.FieldByIndex(field.Index), defaults.FieldByIndex(field.Index)
		switch {
		case !field.IsExported() || reflect.DeepEqual(value.Interface(), usual.Interface()):
		case option == "squash":
			w.section(p, depth, path, value, usual)
		case value.Kind() == reflect.Struct:
			p.Line(depth, "%s:", key)
			w.section(p, depth+1, path+"."+key, value, usual)
		case field.Type == reflect.TypeFor[config.Secret]():
			w.secret(p, depth, key, config.VariableOf(path+"."+key), value.String())
		case strings.HasSuffix(key, "_file"):
			p.Line(depth, "%s: %s", key, yamlpage.Text(w.path(value.String())))
		default:
			p.Line(depth, "%s: %s", key, inline(value))
		}
	}
}

// secret copies a secret only from the old config file into the new one. It never writes one from a variable, or prints one.
func (w *connectionWriter) secret(p *yamlpage.Page, depth int, key, variable, value string) {
	switch {
	case os.Getenv(variable) != "":
		p.Comment(depth, "%s comes from %s.", key, variable)
	case w.options.Printed:
		p.Comment(depth, "%s is not shown. Set %s_file, or the variable %s.", key, key, variable)
	default:
		p.Line(depth, "%s: %s", key, yamlpage.Text(value))
		w.wroteSecret = true
	}
}

// path rewrites a relative path for a file whose paths start from its own folder.
func (w *connectionWriter) path(path string) string {
	absolute, err := filepath.Abs(path)
	if err != nil || filepath.IsAbs(path) {
		return path
	}
	if folder, err := filepath.Abs(w.options.Folder); err == nil && !w.options.Printed {
		if relative, err := filepath.Rel(folder, absolute); err == nil && filepath.IsLocal(relative) {
			return relative
		}
	}
	return absolute
}

func inline(value reflect.Value) string {
	var items []string
	switch value.Kind() {
	case reflect.String:
		return yamlpage.Text(value.String())
	case reflect.Slice:
		for i := range value.Len() {
			items = append(items, inline(value.Index(i)))
		}
		return "[" + strings.Join(items, ", ") + "]"
	case reflect.Map:
		for name, text := range value.Seq2() {
			items = append(items, inline(name)+": "+inline(text))
		}
		slices.Sort(items)
		return "{" + strings.Join(items, ", ") + "}"
	case reflect.Struct:
		for field := range value.Type().Fields() {
			if setting := value.FieldByIndex(field.Index); !setting.IsZero() {
				items = append(items, field.Tag.Get("mapstructure")+": "+inline(setting))
			}
		}
		return "{" + strings.Join(items, ", ") + "}"
	default:
		return fmt.Sprint(value.Interface())
	}
}
