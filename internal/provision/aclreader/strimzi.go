package aclreader

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/topicferry/topicferry/internal/ui/suggest"
	"github.com/topicferry/topicferry/mapping/acl"
)

const expectedInput = "expected the output of kafka-acls.sh --list, or Strimzi KafkaUser resources"

// unknownKeys takes the keys that a struct has no field for.
type unknownKeys map[string]yaml.Node

type kafkaUser struct {
	APIVersion string `yaml:"apiVersion"`
	Metadata   struct {
		Name   string `yaml:"name"`
		Labels struct {
			Cluster string `yaml:"strimzi.io/cluster"`
		} `yaml:"labels"`
	} `yaml:"metadata"`
	Spec struct {
		UserName       string `yaml:"userName"`
		Authentication struct {
			Type string `yaml:"type"`
		} `yaml:"authentication"`
		Authorization struct {
			Type    string      `yaml:"type"`
			ACLs    []yaml.Node `yaml:"acls"`
			Unknown unknownKeys `yaml:",inline"`
		} `yaml:"authorization"`
		Unknown unknownKeys `yaml:",inline"`
	} `yaml:"spec"`
}

type rule struct {
	Resource struct {
		Type        string      `yaml:"type"`
		Name        string      `yaml:"name"`
		PatternType string      `yaml:"patternType"`
		Unknown     unknownKeys `yaml:",inline"`
	} `yaml:"resource"`
	Operation  string      `yaml:"operation"` // the older form
	Operations []string    `yaml:"operations"`
	Host       string      `yaml:"host"`
	Type       string      `yaml:"type"`
	Unknown    unknownKeys `yaml:",inline"`
}

// A definedUser is where a principal was first defined, and with what.
type definedUser struct {
	place   string
	entries map[acl.Entry]bool
}

func (f *Files) readStrimzi(text []byte) error {
	decoder, found := yaml.NewDecoder(bytes.NewReader(text)), false
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && found:
			return nil
		case errors.Is(err, io.EOF):
			return fmt.Errorf("%s holds no KafkaUser; %s", f.file, expectedInput)
		case err != nil:
			return fmt.Errorf("%w; %s", f.yamlError(1, err), expectedInput)
		}
		users, err := f.usersIn(document.Content[0], true)
		if err != nil {
			return err
		}
		for _, user := range users {
			if err := f.readUser(user); err != nil {
				return err
			}
			found = true
		}
	}
}

// usersIn returns the KafkaUsers that a resource is or lists. Other kinds have none.
func (f *Files) usersIn(node *yaml.Node, mayList bool) (users []*yaml.Node, err error) {
	if node.ShortTag() == "!!null" {
		return nil, nil
	}
	var object struct {
		Kind  string      `yaml:"kind"`
		Items []yaml.Node `yaml:"items"`
	}
	if node.ShortTag() == "!!map" {
		if err := node.Decode(&object); err != nil {
			return nil, f.yamlError(node.Line, err)
		}
	}
	switch kind := strings.ToLower(strings.TrimSpace(object.Kind)); {
	case kind == "":
		return nil, f.errorAt(node.Line, "this is no Kubernetes resource, as it has no kind; %s", expectedInput)
	case kind == "kafkauser":
		return []*yaml.Node{node}, nil
	case len(object.Items) > 0 && !mayList:
		return nil, f.errorAt(node.Line, "a list within a list is not read; move its items up")
	}
	for i := range object.Items {
		listed, err := f.usersIn(&object.Items[i], false)
		if err != nil {
			return nil, err
		}
		users = append(users, listed...)
	}
	return users, nil
}

func (f *Files) readUser(node *yaml.Node) error {
	var user kafkaUser
	if err := node.Decode(&user); err != nil {
		return f.yamlError(node.Line, err)
	}
	// The spec has other keys, and gains more, so only a likely misspelling of ours is refused.
	maps.DeleteFunc(user.Spec.Unknown, func(key string, _ yaml.Node) bool {
		_, isSlip := suggest.Closest(key, []string{"userName", "authentication", "authorization"})
		return !isSlip
	})
	if err := cmp.Or(f.refuseKeys(user.Spec.Unknown), f.refuseKeys(user.Spec.Authorization.Unknown)); err != nil {
		return err
	}
	principal, err := user.principal()
	err = cmp.Or(err, f.keepToOneCluster(user.Metadata.Labels.Cluster, node.Line))
	if err != nil {
		return f.errorAt(node.Line, "%w", err)
	}
	before := len(f.entries)
	for i := range user.Spec.Authorization.ACLs {
		if err := f.readRule(principal, &user.Spec.Authorization.ACLs[i]); err != nil {
			return err
		}
	}
	return f.define(principal, f.entries[before:], node.Line)
}

func (u *kafkaUser) principal() (string, error) {
	name, authorization := cmp.Or(u.Spec.UserName, u.Metadata.Name), u.Spec.Authorization
	switch {
	case u.APIVersion != "" && !strings.HasPrefix(strings.ToLower(u.APIVersion), "kafka.strimzi.io/"):
		return "", fmt.Errorf("a KafkaUser of %s is not Strimzi's; save kafka-acls.sh --list instead", excerpt(u.APIVersion))
	case name == "":
		return "", errors.New("the KafkaUser has no metadata.name")
	case len(authorization.ACLs) > 0 && !strings.EqualFold(authorization.Type, "simple"):
		return "", fmt.Errorf("authorization.type is %s, and only simple has ACLs", excerpt(authorization.Type))
	}
	switch login := u.Spec.Authentication.Type; strings.ToLower(login) {
	case "tls", "tls-external":
		return "User:CN=" + name, nil
	case "scram-sha-512", "":
		return "User:" + name, nil
	default:
		return "", fmt.Errorf("authentication.type is %s; expected tls, tls-external or scram-sha-512", excerpt(login))
	}
}

// keepToOneCluster keeps staging's rights from being taken for production's.
func (f *Files) keepToOneCluster(name string, line int) error {
	switch {
	case f.cluster.name == "":
		f.cluster.name, f.cluster.place = name, f.place(line)
	case name != "" && name != f.cluster.name:
		return fmt.Errorf("this user is of cluster %s, and the one at %s of %s; give the users of one cluster, as kubectl's -l strimzi.io/cluster=NAME does",
			excerpt(name), f.cluster.place, excerpt(f.cluster.name))
	}
	return nil
}

// define refuses two versions of one user: Kafka holds one of them, never their sum.
func (f *Files) define(principal string, entries []acl.Entry, line int) error {
	user := definedUser{place: f.place(line), entries: map[acl.Entry]bool{}}
	for _, entry := range entries {
		user.entries[entry] = true
	}
	if first, known := f.users[principal]; known && !maps.Equal(first.entries, user.entries) {
		return f.errorAt(line, "%s has other ACLs at %s; keep the version that the cluster has", excerpt(principal), first.place)
	}
	if f.users == nil {
		f.users = map[string]definedUser{}
	}
	f.users[principal] = user
	return nil
}

func (f *Files) readRule(principal string, node *yaml.Node) error {
	var r rule
	if err := node.Decode(&r); err != nil {
		return f.yamlError(node.Line, err)
	}
	if err := cmp.Or(f.refuseKeys(r.Unknown), f.refuseKeys(r.Resource.Unknown)); err != nil {
		return err
	}
	if err := f.addRule(principal, r); err != nil {
		return f.errorAt(node.Line, "%w", err)
	}
	return nil
}

func (f *Files) addRule(principal string, r rule) (err error) {
	entry := acl.Entry{Principal: principal, Name: r.Resource.Name, Host: cmp.Or(r.Host, acl.Wildcard)}
	var typeErr, patternErr, permissionErr error
	entry.ResourceType, typeErr = keyword("a resource type", r.Resource.Type, resourceTypes)
	entry.Pattern, patternErr = patternOf(cmp.Or(r.Resource.PatternType, string(acl.Literal)))
	entry.Permission, permissionErr = keyword("a rule's type", cmp.Or(r.Type, string(acl.Allow)), permissions)
	if entry.ResourceType == acl.Cluster {
		entry.Name, entry.Pattern = "kafka-cluster", acl.Literal
	}
	switch err := cmp.Or(typeErr, patternErr, permissionErr); {
	case err != nil:
		return err
	case entry.Name == "":
		return errors.New(`the rule's resource has no name; write "*" for all`)
	case (r.Operation == "") == (len(r.Operations) == 0):
		return errors.New("the rule needs either operations or operation")
	case r.Operation != "":
		r.Operations = []string{r.Operation}
	}
	for _, word := range r.Operations {
		entry.Operation, err = keyword("an operation", word, operations)
		if err != nil {
			return err
		}
		if err := f.add(entry); err != nil {
			return err
		}
	}
	return nil
}

// refuseKeys fails on any unknown key, because a misspelt key falls back to its default, which for type is allow.
func (f *Files) refuseKeys(unknown unknownKeys) error {
	if len(unknown) == 0 {
		return nil
	}
	key := slices.Min(slices.Collect(maps.Keys(unknown)))
	return f.errorAt(unknown[key].Line, "a KafkaUser has no key %s here; check its spelling and indentation", excerpt(key))
}

var (
	yamlPlace    = regexp.MustCompile(`line (\d+): (.*)`)
	yamlMismatch = regexp.MustCompile(`^cannot unmarshal !!(\w+).* into (\[\])?`)
	yamlShapes   = map[string]string{"seq": "list", "map": "mapping"}
)

// yamlError puts the library's first complaint in our form, without its Go types.
func (f *Files) yamlError(line int, err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if found := yamlPlace.FindStringSubmatch(message); found != nil {
		line, _ = strconv.Atoi(found[1]) // digits
		message = found[2]
	}
	if found := yamlMismatch.FindStringSubmatch(message); found != nil {
		message = "a " + cmp.Or(yamlShapes[found[1]], "single value") + " does not belong here"
		if found[2] != "" {
			message += "; write a list"
		}
	}
	return f.errorAt(line, "%s", message)
}
