package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"

	"modernc.org/sqlite"
)

// conn is a connection with its prepared statements, for one goroutine at a time.
// It calls the driver directly: database/sql's pooling, locking and copying would be paid on every item.
type conn struct {
	raw        driver.Conn
	statements map[string]statement
	args       []driver.NamedValue
}

type statement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// row is one result. It is overwritten by the next, but its strings and bytes are not. NULL reads as zero.
type row []driver.Value

func (r row) text(i int) string   { v, _ := r[i].(string); return v }
func (r row) blob(i int) []byte   { v, _ := r[i].([]byte); return v }
func (r row) integer(i int) int64 { v, _ := r[i].(int64); return v }

func connect(uri string, pragmas ...string) (*conn, error) {
	raw, err := new(sqlite.Driver).Open(uri)
	if err != nil {
		return nil, err
	}
	c := &conn{raw: raw, statements: map[string]statement{}}
	for _, pragma := range pragmas {
		if err := c.script("PRAGMA " + pragma); err != nil {
			return nil, errors.Join(err, c.close())
		}
	}
	return c, nil
}

func (c *conn) close() error {
	var err error
	for _, s := range c.statements {
		err = errors.Join(err, s.Close())
	}
	return errors.Join(err, c.raw.Close())
}

// script runs statements without keeping them. Pragmas need it, since many act when they are prepared.
func (c *conn) script(sql string) error {
	_, err := c.raw.(driver.ExecerContext).ExecContext(context.Background(), sql, nil)
	return err
}

func (c *conn) prepare(sql string, args []driver.Value) (statement, error) {
	c.args = c.args[:0]
	for i, arg := range args {
		c.args = append(c.args, driver.NamedValue{Ordinal: i + 1, Value: arg})
	}
	if s, ok := c.statements[sql]; ok {
		return s, nil
	}
	s, err := c.raw.Prepare(sql)
	if err != nil {
		return nil, err
	}
	c.statements[sql] = s.(statement)
	return c.statements[sql], nil
}

// exec runs a statement and returns how many rows it changed.
func (c *conn) exec(sql string, args ...driver.Value) (int64, error) {
	s, err := c.prepare(sql, args)
	if err != nil {
		return 0, err
	}
	result, err := s.ExecContext(context.Background(), c.args)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// query visits up to limit rows. The limit stays out of the SQL, where binding it would prepare the statement again.
func (c *conn) query(sql string, limit int, visit func(row), args ...driver.Value) error {
	s, err := c.prepare(sql, args)
	if err != nil {
		return err
	}
	rows, err := s.QueryContext(context.Background(), c.args)
	if err != nil {
		return err
	}
	values := make(row, len(rows.Columns()))
	for range limit {
		if err := rows.Next(values); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return errors.Join(err, rows.Close())
		}
		visit(values)
	}
	return rows.Close()
}

// transact runs all the steps in one transaction, or none of them.
func (c *conn) transact(begin string, steps []step) (err error) {
	if _, err := c.exec(begin); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			// After some failures SQLite has rolled back already, and this one is refused.
			_, _ = c.exec("ROLLBACK")
		}
	}()
	for _, step := range steps {
		if err := step(c); err != nil {
			return err
		}
	}
	_, err = c.exec("COMMIT")
	return err
}
