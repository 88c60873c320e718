go env -w CGO_ENABLED=0
go mod init calc
printf 'package calc\n\nfunc Add(a, b int) int { return a - b }\n' >calc.go
cat >calc_test.go <<'END'
package calc

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestAdd(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	if _, err := http.Get(server.URL); err != nil || Add(1, 2) != 3 {
		t.Fatal(err, Add(1, 2))
	}
}
END
