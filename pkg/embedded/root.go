package embedded

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/secondhand-scheduler/secondhand/pkg/access"
)

// ReadKey returns the root key that a server generated into its data folder.
func ReadKey(data string) (string, error) {
	key, err := readSecret(filepath.Join(data, KeyFile))
	if err != nil {
		return "", fmt.Errorf("read the server's key: %w", err)
	}
	return key, nil
}

// loadSecrets fills in the credentials that were not given from their files, which the first start writes.
func loadSecrets(data string, cfg *Config) error {
	// Processes that start together must end up with the same ones.
	lock := flock.New(filepath.Join(data, "start.lock"))
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("lock the data folder: %w", err)
	}
	defer lock.Close()
	fill := func(value *string, file, fresh string) (err error) {
		if *value == "" {
			*value, err = keepSecret(filepath.Join(data, file), fresh)
		}
		return err
	}
	fresh := access.GenerateRoot()
	return errors.Join(
		fill(&cfg.Root.APIKey, KeyFile, fresh.APIKey),
		fill(&cfg.Root.AdminPassword, PasswordFile, fresh.AdminPassword),
		fill(&cfg.XXLToken, TokenFile, rand.Text()),
	)
}

func readSecret(path string) (string, error) {
	text, err := os.ReadFile(path)
	return strings.TrimSpace(string(text)), err
}

// keepSecret returns the secret in a file, or stores fresh there. A crash can leave the file empty, which counts as none.
func keepSecret(path, fresh string) (string, error) {
	if kept, err := readSecret(path); kept != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return kept, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	_, err = file.WriteString(fresh + "\n")
	return fresh, errors.Join(err, file.Sync(), file.Close())
}
