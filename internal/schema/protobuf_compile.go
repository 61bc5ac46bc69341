package schema

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

const (
	rootFile  = "topicferry-root.proto"
	wellKnown = ".google.protobuf."
)

func (s *Schema) parseProtobuf(text string, references []schemaFile) error {
	files := append([]schemaFile{{rootFile, text}}, references...)
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(func(path string) (protocompile.SearchResult, error) {
		if i := slices.IndexFunc(files, func(s schemaFile) bool { return s.name == path }); i >= 0 {
			return files[i].parse()
		}
		return builtIn(path)
	}))}
	compiled, err := compiler.Compile(context.Background(), rootFile)
	if err != nil {
		return err
	}
	set := &descriptorpb.FileDescriptorSet{}
	addFile(set, compiled[0])
	canonical, err := link(set)
	if err != nil {
		return err
	}
	for _, file := range set.GetFile() {
		makeOrdinary(file)
	}
	plain, err := link(set)
	if err != nil {
		return err
	}
	s.canonical, s.plain = newProtoTypes(canonical), newProtoTypes(plain)
	s.countsMapEntries = strings.Contains(text, "map_entry") || files[0].descriptor() != nil
	s.File, err = canonical.FindFileByPath(rootFile)
	return err
}

// parse skips the parser's own checks, which refuse the map entries that registries spell out. Linking checks the rest.
func (s schemaFile) parse() (protocompile.SearchResult, error) {
	if file := s.descriptor(); file != nil {
		return protocompile.SearchResult{Proto: file}, nil
	}
	handler := reporter.NewHandler(nil)
	tree, err := parser.Parse(s.name, strings.NewReader(s.text), handler)
	if err != nil {
		return protocompile.SearchResult{}, err
	}
	result, err := parser.ResultFromAST(tree, false, handler)
	if err != nil {
		return protocompile.SearchResult{}, err
	}
	return protocompile.SearchResult{Proto: result.FileDescriptorProto()}, nil
}

// descriptor returns the file if the text is one in base64, as several clients register it, or else nil.
func (s schemaFile) descriptor() *descriptorpb.FileDescriptorProto {
	var file descriptorpb.FileDescriptorProto
	if encoded, err := base64.StdEncoding.DecodeString(s.text); err != nil || proto.Unmarshal(encoded, &file) != nil {
		return nil
	}
	file.Name = &s.name
	return &file
}

func addFile(set *descriptorpb.FileDescriptorSet, file protoreflect.FileDescriptor) {
	if slices.ContainsFunc(set.GetFile(), func(added *descriptorpb.FileDescriptorProto) bool { return added.GetName() == file.Path() }) {
		return
	}
	set.File = append(set.File, protodesc.ToFileDescriptorProto(file))
	for i := range file.Imports().Len() {
		addFile(set, file.Imports().Get(i).FileDescriptor)
	}
}

func link(set *descriptorpb.FileDescriptorSet) (*protoregistry.Files, error) {
	files, err := protodesc.NewFiles(set)
	if err != nil {
		return nil, errors.New(strings.ReplaceAll(err.Error(), "\u00a0", " ")) // the library varies its spaces
	}
	return files, nil
}

// makeOrdinary moves the well-known types to another package, since their names alone give them special JSON forms.
func makeOrdinary(file *descriptorpb.FileDescriptorProto) {
	file.Package = new(ordinaryName(file.GetPackage()))
	file.Service = nil
	file.Extension = retarget(file.GetExtension())
	var visit func(messages []*descriptorpb.DescriptorProto)
	visit = func(messages []*descriptorpb.DescriptorProto) {
		for _, message := range messages {
			message.Field, message.Extension = retarget(message.GetField()), retarget(message.GetExtension())
			visit(message.GetNestedType())
		}
	}
	visit(file.GetMessageType())
}

func ordinaryName(name string) string {
	if rest, ok := strings.CutPrefix(name, "google.protobuf"); ok && (rest == "" || rest[0] == '.') {
		return "ordinary." + name
	}
	return name
}

// retarget points fields at the moved types, and drops the declarations of options.
func retarget(fields []*descriptorpb.FieldDescriptorProto) []*descriptorpb.FieldDescriptorProto {
	for _, field := range fields {
		if name, ok := strings.CutPrefix(field.GetTypeName(), "."); ok {
			field.TypeName = new("." + ordinaryName(name))
		}
	}
	return slices.DeleteFunc(fields, func(field *descriptorpb.FieldDescriptorProto) bool {
		return strings.HasPrefix(field.GetExtendee(), wellKnown)
	})
}

// MessageAt follows message indexes. Confluent counts the messages in the registry's text, where a map's entry is usually
// not one. Other clients count in descriptors, which is tried where the first way leads nowhere.
func (s *Schema) MessageAt(path []int) protoreflect.MessageDescriptor {
	if found := follow(s.File.Messages(), path, s.countsMapEntries); found != nil {
		return found
	}
	return follow(s.File.Messages(), path, !s.countsMapEntries)
}

func follow(among protoreflect.MessageDescriptors, path []int, countEntries bool) protoreflect.MessageDescriptor {
	for i, counted := 0, 0; len(path) > 0 && i < among.Len(); i++ {
		switch message := among.Get(i); {
		case message.IsMapEntry() && !countEntries:
		case counted < path[0]:
			counted++
		case message.IsMapEntry():
			return nil
		case len(path) == 1:
			return message
		default:
			return follow(message.Messages(), path[1:], countEntries)
		}
	}
	return nil
}

// IndexesOf is the inverse of MessageAt.
func (s *Schema) IndexesOf(message protoreflect.MessageDescriptor) []int {
	parent, nested := message.Parent().(protoreflect.MessageDescriptor)
	if !nested {
		return []int{message.Index()}
	}
	index := 0
	for i := range message.Index() {
		if s.countsMapEntries || !parent.Messages().Get(i).IsMapEntry() {
			index++
		}
	}
	return append(s.IndexesOf(parent), index)
}
