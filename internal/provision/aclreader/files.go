package aclreader

import (
	"bytes"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/topicferry/topicferry/mapping/acl"
)

const (
	// MaxFileBytes bounds one file. It holds about 150,000 ACLs as kafka-acls.sh lists them.
	MaxFileBytes = 16 << 20
	// maxEntries bounds all files together, which YAML's aliases could otherwise multiply.
	maxEntries = 500_000
)

// Files gathers the ACLs of one cluster from its files. The zero value is ready to use.
type Files struct {
	entries []acl.Entry
	// file names the file that is being read. empty names one that had nothing in it, if any had.
	file, empty string
	// users and cluster are what KafkaUsers have said so far.
	users   map[string]definedUser
	cluster struct{ name, place string }
}

// Set returns the ACLs read so far.
func (f *Files) Set() acl.Set { return acl.Set{Entries: f.entries} }

var listingMark = regexp.MustCompile(`(?im)^\s*(Current ACLs for resource|ACLs for principal|\(principal=)`)

// Read adds a saved kafka-acls.sh --list, or Strimzi's KafkaUser resources in YAML or JSON. Errors start with name and line.
func (f *Files) Read(name string, file io.Reader) error {
	isFirst := f.file == ""
	f.file = name
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), MaxFileBytes+1))
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if len(text) > MaxFileBytes {
		return fmt.Errorf("%s is larger than %d MiB; split it and repeat --from, or read the live cluster", name, MaxFileBytes>>20)
	}
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			return f.errorAt(number, "this is not UTF-8 text; save the file as UTF-8")
		}
	}
	if len(bytes.TrimSpace(text)) == 0 {
		f.empty = name
	}
	// Alone, an empty file is a cluster without ACLs. Among others, it is a failed export that may have held a DENY.
	if f.empty != "" && !isFirst {
		return fmt.Errorf("%s is empty, as a failed export leaves it; save it again, or leave it out", f.empty)
	}
	if f.empty != "" || listingMark.Match(text) {
		return f.readListing(string(text))
	}
	return f.readStrimzi(text)
}

func (f *Files) place(line int) string { return fmt.Sprintf("%s:%d", f.file, line) }

func (f *Files) errorAt(line int, format string, args ...any) error {
	return fmt.Errorf("%s: %w", f.place(line), fmt.Errorf(format, args...))
}

func (f *Files) add(entry acl.Entry) error {
	if len(f.entries) >= maxEntries {
		return fmt.Errorf("there are more than %d ACLs; read the live cluster instead", maxEntries)
	}
	f.entries = append(f.entries, entry)
	return nil
}

var (
	resourceTypes = []acl.ResourceType{acl.Topic, acl.Group, acl.Cluster, "TRANSACTIONAL_ID", "DELEGATION_TOKEN", "USER"}
	permissions   = []acl.Permission{acl.Allow, acl.Deny}
	operations    = []acl.Operation{
		acl.All, acl.Read, acl.Write, acl.Describe, "CREATE", "DELETE", "ALTER", "CLUSTER_ACTION", "DESCRIBE_CONFIGS", "ALTER_CONFIGS",
		"IDEMPOTENT_WRITE", "CREATE_TOKENS", "DESCRIBE_TOKENS", "TWO_PHASE_COMMIT",
	}
)

// keyword finds a word however it is cased or joined, as in DESCRIBE_CONFIGS and DescribeConfigs.
func keyword[Word ~string](what, word string, known []Word) (Word, error) {
	joined := strings.ReplaceAll(word, "_", "")
	for _, candidate := range known {
		if strings.EqualFold(joined, strings.ReplaceAll(string(candidate), "_", "")) {
			return candidate, nil
		}
	}
	return "", fmt.Errorf("%s is not %s; expected one of %v", excerpt(word), what, known)
}

func patternOf(word string) (acl.Pattern, error) {
	if strings.EqualFold(word, "prefix") { // Strimzi's word
		return acl.Prefixed, nil
	}
	return keyword("a pattern type", word, []acl.Pattern{acl.Literal, acl.Prefixed})
}

// excerpt quotes the start of someone's text.
func excerpt(text string) string {
	const most = 80
	if len(text) > most {
		return fmt.Sprintf("%.*q...", most, text)
	}
	return fmt.Sprintf("%q", text)
}
