package certstore

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"regexp"
	"strings"

	"github.com/youmark/pkcs8"

	"github.com/topicferry/topicferry/internal/problem"
)

var (
	pemBegin   = []byte("-----BEGIN")
	pemSection = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END [A-Z0-9 ]+-----`)

	errCutShort = errors.New("a PEM block is damaged or cut short")
)

// PEMIdentity pairs a certificate chain with its private key, which may be encrypted.
func PEMIdentity(chain, key []byte, password string) (*tls.Certificate, error) {
	certificates, err := pemCertificates(chain)
	if err != nil {
		return nil, err
	}
	if len(certificates) == 0 {
		return nil, errors.New("there is no PEM certificate")
	}
	blocks, err := pemBlocks(key)
	if err != nil {
		return nil, err
	}
	for _, block := range blocks {
		if strings.HasSuffix(block.Type, "PRIVATE KEY") {
			private, err := pemKey(block, password)
			if err != nil {
				return nil, err
			}
			return pair(private, certificates)
		}
	}
	return nil, errors.New("there is no PEM private key")
}

// pemBlocks differs from pem.Decode in two ways. It reads blocks that lost their line breaks in a
// properties file, and it does not pass over a damaged block, which is how a half-written file looks.
func pemBlocks(data []byte) ([]*pem.Block, error) {
	sections := pemSection.FindAllSubmatch(data, -1)
	if len(sections) != bytes.Count(data, pemBegin) {
		return nil, errCutShort
	}
	blocks := make([]*pem.Block, len(sections))
	for i, section := range sections {
		if body, err := base64.StdEncoding.DecodeString(string(bytes.Join(bytes.Fields(section[2]), nil))); err == nil {
			blocks[i] = &pem.Block{Type: string(section[1]), Bytes: body}
			continue
		}
		blocks[i], _ = pem.Decode(section[0]) // A block with headers is not plain base64.
		if blocks[i] == nil {
			return nil, errCutShort
		}
	}
	return blocks, nil
}

func pemCertificates(data []byte) ([]*x509.Certificate, error) {
	blocks, err := pemBlocks(data)
	if err != nil {
		return nil, err
	}
	var encoded [][]byte
	for _, block := range blocks {
		if block.Type == "CERTIFICATE" {
			encoded = append(encoded, block.Bytes)
		}
	}
	return parseCertificates(encoded)
}

// parseCertificates leaves out what Go rejects, as old roots in large bundles are, unless that is everything.
func parseCertificates(encoded [][]byte) ([]*x509.Certificate, error) {
	var certificates []*x509.Certificate
	var rejected error
	for _, der := range encoded {
		certificate, err := x509.ParseCertificate(der)
		if err != nil {
			rejected = err
			continue
		}
		certificates = append(certificates, certificate)
	}
	if len(certificates) == 0 {
		return nil, rejected
	}
	return certificates, nil
}

func pemKey(block *pem.Block, password string) (crypto.PrivateKey, error) {
	switch {
	case block.Type == "ENCRYPTED PRIVATE KEY":
		key, err := pkcs8.ParsePKCS8PrivateKey(block.Bytes, []byte(password))
		if err != nil && strings.Contains(err.Error(), "supported") {
			return nil, problem.New(problem.Invalid, "the key's encryption is not supported (%w)", err).
				WithCure("convert it with openssl pkcs8 -topk8 -v2 aes-256-cbc")
		} else if err != nil {
			return nil, errKeyPassword
		}
		return key, nil
	case block.Headers["DEK-Info"] != "":
		der, err := x509.DecryptPEMBlock(block, []byte(password)) //nolint:staticcheck // weak, but such keys are in use
		if err != nil {
			return nil, errKeyPassword
		}
		return parseKey(der)
	default:
		return parseKey(block.Bytes)
	}
}

func parseKey(der []byte) (crypto.PrivateKey, error) {
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key, nil
	}
	return nil, errors.New("the private key is damaged, or is not RSA, ECDSA or Ed25519")
}
