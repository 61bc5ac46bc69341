package merge

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"

	"github.com/topicferry/topicferry/config"
	"github.com/topicferry/topicferry/internal/assess"
	"github.com/topicferry/topicferry/internal/assess/draft"
	"github.com/topicferry/topicferry/internal/lists"
	"github.com/topicferry/topicferry/internal/problem"
	"github.com/topicferry/topicferry/internal/ui/units"
)

// A target is the file that gets the new routes.
type target struct {
	path  string
	isNew bool
	// err says why there is none. Without --out, that matters only if there is a new route.
	err error
}

func chooseTarget(sources []config.Source, out string) target {
	refuse := func(cure, format string, args ...any) target {
		return target{err: problem.New(problem.Invalid, format, args...).WithCure("%s", cure)}
	}
	if out == "" {
		candidates := sources
		if len(sources) > 1 {
			candidates = lists.Filter(sources, config.Source.HasRoutes)
		}
		if len(candidates) != 1 {
			paths := lists.Map(sources, func(source config.Source) string { return source.Path })
			return refuse("name it, or a new one, with --out FILE", "cannot tell which file gets the new routes, of %s", units.Few(paths, mostNamed))
		}
		return target{path: candidates[0].Path}
	}
	if i := slices.IndexFunc(sources, func(source config.Source) bool { return config.SamePath(source.Path, out) }); i >= 0 {
		return target{path: sources[i].Path}
	}
	if _, err := os.Lstat(out); err == nil {
		return refuse("name one of the config's files with --out, or a new one", "%s exists, and is no file of the config", out)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return refuse("name another file with --out", "cannot write %s: %w", out, err)
	}
	if _, err := os.Stat(filepath.Dir(out)); err != nil {
		return refuse("make its folder first", "cannot write %s: %w", out, err)
	}
	return target{path: out, isNew: true}
}

// usualDirection is the one that the target's routes agree on, or without any all the config's. Otherwise it is the default's.
func (m *Merger) usualDirection() (config.Direction, error) {
	routes := lists.Filter(m.cfg.WithRetired().Routes, func(route config.Route) bool { return route.Publishes() })
	if near := lists.Filter(routes, func(route config.Route) bool { return m.cfg.FileOf(route.Name) == m.target.path }); len(near) > 0 {
		routes = near
	}
	if kinds := lists.Group(routes, func(route config.Route) config.Direction { return route.Direction }); len(kinds) == 1 {
		return routes[0].Direction, nil
	}
	defaults, err := config.DefaultsIn(m.sources, m.target.path)
	if defaults.Publishes() {
		return defaults.Direction, err
	}
	return config.ToPubSub, err
}

// sharedGroup is the default kafka.group, if every file that has routes agrees on one.
func (m *Merger) sharedGroup() string {
	var groups []string
	for _, source := range lists.Filter(m.sources, config.Source.HasRoutes) {
		defaults, _ := config.DefaultsIn(m.sources, source.Path) // the config has loaded
		groups = append(groups, defaults.Kafka.Group)
	}
	groups = lists.Distinct(groups)
	if len(groups) != 1 {
		return ""
	}
	return groups[0]
}

// place returns what the new routes inherit, and the lines that a new file starts with.
func (m *Merger) place(topics []assess.Topic) (place draft.Place, head string, err error) {
	sources := m.sources
	if m.target.isNew {
		head = "# Written by topicferry init --merge. An example such as 2@40 is partition 2, offset 40.\n"
		if reflect.ValueOf(m.cfg.SharedDefaults).IsZero() { // Otherwise init's would win over them.
			head += draft.Defaults(topics, m.Direction, m.sharedGroup()) + "\n"
		}
		sources = append(slices.Clone(sources), config.Source{Path: m.target.path, Data: []byte(head + "routes: [{name: any}]")})
	}
	place.Direction = m.Direction
	place.Defaults, err = config.DefaultsIn(sources, m.target.path)
	return place, head, err
}
