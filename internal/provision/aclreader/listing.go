package aclreader

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/topicferry/topicferry/mapping/acl"
)

// Nothing is escaped, and a name may hold commas and brackets, so each pattern's free text is greedy and its end is fixed.
var (
	headerLine = regexp.MustCompile("(?i)^Current ACLs for resource `([^\r]*)`\\s*:$")
	filterLine = regexp.MustCompile(`(?i)^ACLs for principal`)

	resourceForms = []*regexp.Regexp{
		regexp.MustCompile(`(?i)^ResourcePattern\(resourceType=(?P<type>\w+), name=(?P<name>.+), patternType=(?P<pattern>\w+)\)$`),
		regexp.MustCompile(`(?i)^(?P<type>\w+):(?P<pattern>LITERAL|PREFIXED):(?P<name>.+)$`), // Kafka 2.0
	}
	entryForms = []*regexp.Regexp{
		regexp.MustCompile(`(?i)^\(principal=(?P<principal>\w[^:\r]*:[^\r]*), host=(?P<host>\S+), operation=(?P<operation>\w+), permissionType=(?P<permission>\w+)\)$`),
		regexp.MustCompile(`(?i)^(?P<principal>\w+:[^\r]*) has (?P<permission>\w+) permission for operations: (?P<operation>\w+) from hosts: (?P<host>\S+)$`),
	}
)

// readListing reads the output of kafka-acls.sh --list, which is empty for a cluster without ACLs.
func (f *Files) readListing(text string) error {
	var resource acl.Entry
	bareHeader := 0 // the line of a header that has had no entry yet
	number := 0
	for line := range strings.Lines(text) {
		number++
		var err error
		line = strings.TrimSpace(line)
		switch header := headerLine.FindStringSubmatch(line); {
		case line == "":
		case filterLine.MatchString(line):
			err = errors.New("this list was made with --principal, which leaves out the ACLs of User:*, its DENYs too; " +
				"run kafka-acls.sh --list with no filter")
		case header != nil && bareHeader > 0:
			return f.refuseBareHeader(bareHeader)
		case header != nil:
			resource, err = parseResource(header[1])
			bareHeader = number
		default:
			err = f.addListed(resource, line)
			bareHeader = 0
		}
		if err != nil {
			return f.errorAt(number, "%w", err)
		}
	}
	if bareHeader > 0 {
		return f.refuseBareHeader(bareHeader)
	}
	return nil
}

func (f *Files) refuseBareHeader(line int) error {
	return f.errorAt(line, "no ACL follows this resource, so the list is cut short or edited; save it again")
}

func parseResource(text string) (resource acl.Entry, err error) {
	field, ok := matchAny(resourceForms, text)
	if !ok {
		return resource, fmt.Errorf("%s is not a resource as Kafka 2.0 or later writes it", excerpt(text))
	}
	var typeErr, patternErr error
	resource.Name = field("name")
	resource.ResourceType, typeErr = keyword("a resource type", field("type"), resourceTypes)
	resource.Pattern, patternErr = patternOf(field("pattern"))
	return resource, cmp.Or(typeErr, patternErr)
}

// addListed completes entry, which holds the resource of the last header, from a line.
func (f *Files) addListed(entry acl.Entry, line string) error {
	field, ok := matchAny(entryForms, line)
	if !ok {
		return fmt.Errorf("%s is not a line of kafka-acls.sh --list; if it is an error, the list may be incomplete, so save it again; "+
			"otherwise remove the line", excerpt(line))
	}
	if entry.ResourceType == "" {
		return errors.New("no resource comes before this ACL, so the list is cut short or filtered; save it again")
	}
	var operationErr, permissionErr error
	entry.Principal, entry.Host = field("principal"), field("host")
	entry.Operation, operationErr = keyword("an operation", field("operation"), operations)
	entry.Permission, permissionErr = keyword("a permission", field("permission"), permissions)
	if err := cmp.Or(operationErr, permissionErr); err != nil {
		return err
	}
	return f.add(entry)
}

// matchAny returns the named groups of the first form that matches.
func matchAny(forms []*regexp.Regexp, text string) (field func(name string) string, ok bool) {
	for _, form := range forms {
		if groups := form.FindStringSubmatch(text); groups != nil {
			return func(name string) string { return groups[form.SubexpIndex(name)] }, true
		}
	}
	return nil, false
}
