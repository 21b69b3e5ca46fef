package xxladmin

import (
	"net/http"
	"strings"
	"time"

	"github.com/secondhand-scheduler/secondhand/pkg/problem"
)

// The login cookies, up to release 3.1 and since.
const (
	oldCookie = "XXL_JOB_LOGIN_IDENTITY"
	newCookie = "xxl_job_login_token"
)

// loginPage is where the releases up to 3.1 send a caller who is not logged in.
const loginPage = "/toLogin"

// Clients of release 3.2 and later look for the first four words.
var errNoLogin = problem.Template{Kind: problem.Unauthenticated, Code: "xxl.not_logged_in", Message: "not login for path:{path}", Fix: "post userName and password to /auth/doLogin or /login, and send back the cookie"}

func (c *call) authenticate() error {
	_, err := c.askForLogin()
	for _, name := range []string{newCookie, oldCookie} {
		if cookie, absent := c.r.Cookie(name); absent == nil && isKind(err, problem.Unauthenticated) {
			c.cookie = name
			c.who, err = c.Access.Authenticate(c.ctx, cookie.Value)
		}
	}
	return err
}

func (c *call) askForLogin() (any, error) {
	return nil, errNoLogin.At("", problem.Args{"path": c.path})
}

// turnAway redirects a caller who shows signs of an old release. The body tells any other.
func (c *call) turnAway(rt route) {
	status := http.StatusOK
	if c.cookie == oldCookie || c.cookie == "" && rt.old {
		status = http.StatusFound
		c.w.Header().Set("Location", c.context+loginPage)
	}
	_, err := c.askForLogin()
	c.refuse(status, err)
}

// loginCookie is the only cookie of a reply, since austin joins all that it gets with no separator.
func (c *call) loginCookie(token string) *http.Cookie {
	cookie := &http.Cookie{
		Name: oldCookie, Value: token, Path: "/", HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: c.r.TLS != nil || c.r.Header.Get("X-Forwarded-Proto") == "https",
	}
	if strings.HasPrefix(c.path, "/auth/") {
		cookie.Name = newCookie
	}
	return cookie
}

func (c *call) login() (any, error) {
	name, password := c.required("userName"), c.required("password")
	if c.faults != nil {
		return nil, c.faults
	}
	session, err := c.Access.SignIn(c.ctx, name, password)
	if err != nil {
		return nil, err
	}
	cookie := c.loginCookie(session.Token)
	if c.text("ifRemember") == "on" {
		cookie.Expires = session.ExpiresAt
	}
	http.SetCookie(c.w, cookie)
	return nil, nil
}

func (c *call) logout() (any, error) {
	cookie := c.loginCookie("")
	err := c.authenticate()
	if err == nil {
		cookie.Name, err = c.cookie, c.Access.SignOut(c.ctx, c.who)
	}
	if err != nil && !isKind(err, problem.Unauthenticated) {
		return nil, err
	}
	cookie.Expires = time.Unix(0, 0)
	http.SetCookie(c.w, cookie)
	return nil, nil
}

func (c *call) changePassword() (any, error) {
	current, next := c.required("oldPassword"), c.required("password")
	if c.faults != nil {
		return nil, c.faults
	}
	return nil, c.Access.ChangePassword(c.ctx, c.who, current, next)
}
