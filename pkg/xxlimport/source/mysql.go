package source

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

const (
	dialTimeout = 10 * time.Second
	readTimeout = 2 * time.Minute
	noSuchTable = 1146
)

// The DSN is never echoed, in case it holds a password.
var (
	errDSN         = problem.Template{Code: "mysql.dsn", Message: "this is not a MySQL address with a database", Fix: "write it as USER@tcp(HOST:3306)/xxl_job"}
	errDSNPassword = problem.Template{Code: "mysql.dsn_password", Message: "a password here would show in the process list and the shell's history", Fix: "leave it out, and set SECONDHAND_MYSQL_PASSWORD or type it at the prompt"}
	errMySQL       = problem.Template{Code: "mysql.failed", Message: "cannot read {database} at {address}: {cause}", Fix: "check the address, the database's name, the password, and that the user may SELECT"}
)

// MySQL is a database to read.
type MySQL struct{ cfg *mysql.Config }

// ParseDSN reads an address in go-sql-driver's form, which must name a database and hold no password.
func ParseDSN(dsn string) (*MySQL, error) {
	cfg, err := mysql.ParseDSN(dsn)
	switch {
	case err != nil || cfg.DBName == "" || strings.Contains(dsn, "://"):
		return nil, errDSN.At("", nil)
	case cfg.Passwd != "":
		return nil, errDSNPassword.At("", nil)
	}
	// Times are read as the text that a dump would hold.
	cfg.ParseTime, cfg.Logger = false, &mysql.NopLogger{}
	if cfg.Timeout == 0 {
		cfg.Timeout = dialTimeout
	}
	if cfg.ReadTimeout == 0 {
		cfg.ReadTimeout = readTimeout
	}
	return &MySQL{cfg}, nil
}

// Read takes one consistent snapshot in a read-only transaction, which does not hold up a running admin.
func (m *MySQL) Read(ctx context.Context, password string) (*Snapshot, error) {
	b := newBuilder()
	if err := m.read(ctx, password, b); err != nil {
		return nil, errMySQL.At("", problem.Args{"database": m.cfg.DBName, "address": m.cfg.Addr, "cause": err.Error()})
	}
	return b.finish(), nil
}

func (m *MySQL) read(ctx context.Context, password string, b *builder) error {
	cfg := m.cfg.Clone()
	cfg.Passwd = password
	connector, err := mysql.NewConnector(cfg)
	if err != nil {
		return err
	}
	db := sql.OpenDB(connector)
	defer db.Close()
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead, ReadOnly: true})
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // nothing was written
	for _, t := range tables {
		columns, err := columnsOf(ctx, tx, t)
		if refusal, ok := errors.AsType[*mysql.MySQLError](err); ok && refusal.Number == noSuchTable && !t.required {
			continue
		}
		if err == nil {
			err = b.open(t, columns)
		}
		if err == nil {
			err = readRows(ctx, tx, t, columns, b)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// columnsOf returns the wanted columns that the table has, so that tokens never leave the database.
func columnsOf(ctx context.Context, tx *sql.Tx, t table) ([]string, error) {
	rows, err := tx.QueryContext(ctx, "SELECT * FROM "+t.name+" LIMIT 0")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	has, err := rows.Columns()
	return slices.DeleteFunc(slices.Clone(t.columns), func(column string) bool {
		return !slices.ContainsFunc(has, func(name string) bool { return strings.EqualFold(name, column) })
	}), errors.Join(err, rows.Err())
}

func readRows(ctx context.Context, tx *sql.Tx, t table, columns []string, b *builder) error {
	rows, err := tx.QueryContext(ctx, fmt.Sprintf("SELECT `%s` FROM %s", strings.Join(columns, "`, `"), t.name))
	if err != nil {
		return err
	}
	defer rows.Close()
	values, targets := make([]sql.NullString, len(columns)), make([]any, len(columns))
	for i := range values {
		targets[i] = &values[i]
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		cells := make(map[string]string, len(columns))
		for i, column := range columns {
			cells[column] = values[i].String
		}
		if err := b.add(t, cells); err != nil {
			return fmt.Errorf("row %s: %w", cells["id"], err)
		}
	}
	return rows.Err()
}
