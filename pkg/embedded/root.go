package embedded

import (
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

// loadRoot fills in the credentials that were not given from their files, which the first start writes.
func loadRoot(data string, root access.Root) (_ access.Root, err error) {
	// Processes that start together must end up with the same ones.
	lock := flock.New(filepath.Join(data, "start.lock"))
	if err := lock.Lock(); err != nil {
		return root, fmt.Errorf("lock the data folder: %w", err)
	}
	defer lock.Close()
	fresh := access.GenerateRoot()
	var keyErr, passwordErr error
	if root.APIKey == "" {
		root.APIKey, keyErr = keepSecret(filepath.Join(data, KeyFile), fresh.APIKey)
	}
	if root.AdminPassword == "" {
		root.AdminPassword, passwordErr = keepSecret(filepath.Join(data, PasswordFile), fresh.AdminPassword)
	}
	return root, errors.Join(keyErr, passwordErr)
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
