package clientprops

import (
	"cmp"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/topicferry/topicferry/internal/problem"
)

const (
	// maxSettings bounds the keys that are about connecting, since each client's are compared with each other's.
	maxSettings = 1000
	// maxKeyLength is well above that of any setting.
	maxKeyLength = 250
)

// A Setting is an entry that is about connecting to Kafka or the schema registry.
type Setting struct {
	Entry
	// Name is what Kafka's clients call it. It is empty if the entry only looks like a security setting.
	Name string
	// Rival is what another of the file's clients has in its place, if they disagree.
	Rival *Entry

	service Service
	scope   scope
	// bare is set if the key is just as Kafka's clients want it.
	bare bool
	// ofFramework is set if ${NAME} and ${NAME:default} stand for variables, as in Spring and Quarkus.
	ofFramework bool
	// isVariable is set for the lines of a shell script or an environment file, whose quoting is not Java's.
	isVariable bool
	// idle holds the profiles that it is for, if none is in force.
	idle string
}

// A File is a properties file, sorted into what its keys are for.
type File struct {
	folder   string
	readFile func(string) ([]byte, error)
	// entries are those in force, by their key without its profile.
	entries  map[string]Entry
	settings []Setting
	// roles are the scopes of the consumers, producers and channels that the file has any key for.
	roles []scope
	// addressed holds the ids of the scopes that have brokers of their own.
	addressed map[string]bool
	// compared holds what comparable has returned, by line.
	compared map[int]string
}

var (
	nestedYAML = regexp.MustCompile(`(?m)^- [\w.-]+: |^[\w.-]+:[ \t]*(#.*)?\n(\s*#.*\n)*\s*[ \t](["\[]*[\w.-]+[\]"]*:(\s|$)|- )`)
	startsJSON = regexp.MustCompile(`^\s*(\[\s*)?\{`)
	// assignment matches what follows export, set, -X and the like.
	assignment = regexp.MustCompile(`^["']?([\w.-]+)=(.*)`)
	command    = regexp.MustCompile(`^(?i:export|set|env|-x?|--[a-z-]+)$`)
	reference  = regexp.MustCompile(`\$\{([\w.-]+)`)
	role       = regexp.MustCompile(`^(spring\.kafka\.(consumer|producer|admin|streams)|mp\.messaging\.(incoming|outgoing)\.[^."]+)\.`)
)

// Open sorts the entries of the file at path, which holds data. readFile reads the files that placeholders name.
func Open(path string, data []byte, readFile func(string) ([]byte, error)) (*File, *problem.Problem) {
	text, err := decode(data)
	if err != nil {
		return nil, problem.New(problem.Invalid, "%w", err)
	}
	if ending := strings.ToLower(filepath.Ext(path)); ending == ".yml" || ending == ".yaml" || nestedYAML.MatchString(text) {
		return nil, otherFormat("YAML")
	} else if startsJSON.MatchString(text) {
		return nil, otherFormat("JSON")
	} else if strings.HasPrefix(strings.TrimSpace(text), "<") {
		return nil, otherFormat("XML")
	}
	f := &File{folder: filepath.Dir(path), readFile: readFile, entries: map[string]Entry{}, compared: map[int]string{}}
	all, err := scan(text)
	if err != nil {
		return nil, problem.New(problem.Invalid, "%w", err)
	}
	if bad := checkSections(all); bad != nil {
		return nil, bad
	}
	inForce := f.readProfiles(all)
	for _, written := range all {
		entry := written.Entry
		if command.MatchString(entry.Key) {
			if parts := assignment.FindStringSubmatch(entry.Value); parts != nil {
				f.add(parts[1], Setting{Entry: Entry{Key: parts[1], Value: parts[2], Line: entry.Line}, isVariable: true})
				continue
			}
		}
		key, idle := inForce.judge(entry.Key, written.document)
		if idle != "" {
			f.add(key, Setting{Entry: entry, idle: idle})
		} else if key != entry.Key || !strings.HasPrefix(f.entries[key].Key, "%") { // A profile wins wherever it stands.
			f.entries[key] = entry
		}
	}
	f.addressed = addressedScopes(f.entries)
	roles := map[string]scope{}
	for key, entry := range f.entries {
		f.add(key, Setting{Entry: entry})
		if prefix := role.FindString(key); prefix != "" && len(roles) <= maxSettings && !f.isOtherChannel(key) {
			roles[prefix] = scopeOf(prefix, Kafka)
		}
	}
	if len(f.settings) > maxSettings || len(roles) > maxSettings {
		return nil, problem.New(problem.Invalid, "has more than %d connection settings or clients", maxSettings).
			WithCure("copy those of one client to a file of their own")
	}
	f.roles = slices.SortedFunc(maps.Values(roles), func(a, b scope) int { return cmp.Compare(a.id(), b.id()) })
	slices.SortFunc(f.settings, func(a, b Setting) int { return a.Line - b.Line })
	f.dropVariables()
	return f, nil
}

func addressedScopes(entries map[string]Entry) map[string]bool {
	ids := map[string]bool{}
	for key := range entries {
		if prefix, name, _ := cutName(key[:min(len(key), maxKeyLength)]); name == brokersName {
			ids[scopeOf(prefix, Kafka).id()] = true
		}
	}
	return ids
}

// checkSections refuses an INI file whose sections differ in a setting. Read as one, a login would go to another's brokers.
func checkSections(all []documentEntry) *problem.Problem {
	section, first := 0, map[string]Entry{}
	for _, entry := range all {
		earlier, repeated := first[entry.Key]
		switch _, _, service := cutName(entry.Key[:min(len(entry.Key), maxKeyLength)]); {
		case strings.HasPrefix(entry.Key, "["):
			section = entry.Line
		case service == 0:
		case !repeated:
			first[entry.Key] = entry.Entry
		case earlier.Line < section && earlier.Value != entry.Value:
			return problem.New(problem.Invalid, "has sections that disagree, on lines %d and %d", earlier.Line, entry.Line).WithCure(OneClient)
		}
	}
	return nil
}

func otherFormat(name string) *problem.Problem {
	return problem.New(problem.Invalid, "is %s, not a properties file", name).
		WithCure("write its Kafka settings in a .properties file, one a line, as in security.protocol=SASL_SSL or spring.kafka.security.protocol=SASL_SSL")
}

// add keeps s if it is about connecting.
func (f *File) add(key string, s Setting) {
	if len(key) > maxKeyLength || len(f.settings) > maxSettings || f.isOtherChannel(key) {
		return
	}
	var prefix string
	prefix, s.Name, s.service = cutName(key)
	if s.service == 0 {
		s.service = looksSecure(key, s.Value)
		if s.service == 0 {
			return
		}
	}
	s.scope = scopeOf(prefix, s.service)
	if s.scope.owner == foreign && f.addressed[s.scope.id()] { // such as spring.msk.
		s.scope.owner = named
	}
	s.isVariable = s.isVariable || variableName.MatchString(key) || strings.HasPrefix(key, "-")
	s.bare = prefix == "" && key == s.Key && strings.Contains(key, ".") && strings.Join(words(key), ".") == key
	s.ofFramework = key != s.Key || strings.Contains(prefix, "kafka") || strings.HasPrefix(prefix, "mp.")
	switch {
	case s.Name == protocolName && s.scope.owner == foreign && secureProtocol.MatchString(s.Value), s.Name == "" && s.scope.owner != aside:
		s.scope.owner = named
	case s.scope.owner == foreign:
		return
	case s.bare || s.scope.owner == own && isListed(s.Name) || strings.HasPrefix(key, "javax.net.ssl."):
	case !isListed(s.Name) && (s.Value == "false" || !s.scope.saysKafka && s.scope.owner != own && !isKafkas(s.Name)):
		return // such as app.ssl.enabled
	case strings.HasPrefix(s.Name, "proxy.") && s.scope.owner != own && !strings.Contains(key, registryPrefix):
		return
	}
	f.settings = append(f.settings, s)
}

// isOtherChannel reports whether a key is for a channel of MicroProfile that speaks another protocol, such as MQTT.
func (f *File) isOtherChannel(key string) bool {
	connector := f.entries[channel.FindString(key)+".connector"].Value
	return connector != "" && !strings.Contains(connector, "kafka") && !strings.Contains(connector, "${")
}

// isKafkas reports whether a name that is not listed still belongs to none but Kafka's and Confluent's clients.
func isKafkas(name string) bool {
	return strings.HasPrefix(name, "sasl.") || strings.HasPrefix(name, registryPrefix) || strings.HasPrefix(name, "bearer.auth.")
}

// dropVariables forgets the keys that are only there for a setting to refer to, such as kafka.password.
func (f *File) dropVariables() {
	referred := map[string]bool{}
	for _, s := range f.settings {
		if s.ofFramework && s.scope.owner == own && s.idle == "" {
			for _, parts := range reference.FindAllStringSubmatch(s.Value, maxPlaceholders) {
				referred[f.entries[parts[1]].Key] = true
			}
		}
	}
	f.settings = slices.DeleteFunc(f.settings, func(s Setting) bool {
		return referred[s.Key] && s.idle == "" && !s.isVariable && !s.bare && (s.scope.owner != own || !isListed(s.Name))
	})
}

// Unprefixed returns the settings that a plain Kafka client would read, by their keys.
func (f *File) Unprefixed() map[string]Setting {
	view := f.unrivalled()
	for _, s := range f.settings {
		if s.bare && s.idle == "" {
			view[s.Key] = s
		}
	}
	return view
}

// unrivalled starts a view with the client ID and the rack. One under a prefix names a part of the application, not the bridge.
func (f *File) unrivalled() map[string]Setting {
	return map[string]Setting{"client.id": {Entry: f.entries["client.id"]}, "client.rack": {Entry: f.entries["client.rack"]}}
}
