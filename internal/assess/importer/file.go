// Package importer holds what the importers share: reading their files, and the connection that they write.
package importer

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/topicferry/topicferry/internal/problem"
)

// MaxFileSize is the most that Read takes from one file.
const MaxFileSize = 4 << 20

// A File is an input, without its byte order mark.
type File struct {
	Name string
	Data []byte
	// Regular says that Name is a path that can be read again, unlike standard input or a pipe.
	Regular bool
}

// A Place is a line of a file, or with line 0 the whole file.
type Place struct {
	File string `json:"file,omitempty"`
	Line int    `json:"line,omitempty"`
}

func (p Place) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Errorf returns the problem of input that cannot be read.
func Errorf(at Place, format string, args ...any) *problem.Problem {
	return problem.New(problem.Invalid, format, args...).At(at.String())
}

// ReadAll reads the files at paths, and stops at the first that cannot be read.
func ReadAll(paths []string, stdin io.Reader) (files []File, err error) {
	files = make([]File, len(paths))
	for i := 0; i < len(paths) && err == nil; i++ {
		files[i], err = Read(paths[i], stdin)
	}
	return files, err
}

// Read reads the file at path, or stdin for "-".
func Read(path string, stdin io.Reader) (File, error) {
	input, from := File{Name: "standard input"}, stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return File{}, unreadable(path, err)
		}
		defer func() { _ = file.Close() }() // nothing was written
		info, err := file.Stat()
		input, from = File{Name: path, Regular: err == nil && info.Mode().IsRegular()}, file
	}
	data, err := io.ReadAll(io.LimitReader(from, MaxFileSize+1))
	if len(data) > MaxFileSize {
		return File{}, Errorf(Place{File: input.Name}, "is over the limit of %d MiB a file", MaxFileSize>>20).
			WithCure("split it, or check that it is the right file")
	}
	if err == nil {
		input.Data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	if err != nil {
		return File{}, unreadable(input.Name, err)
	}
	return input, nil
}

func unreadable(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return Errorf(Place{File: name}, "cannot be read: %v", err)
}
