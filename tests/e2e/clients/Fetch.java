import java.net.InetSocketAddress;
import java.net.ProxySelector;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.Base64;

/** Gets a URL through HTTPS_PROXY, with the placeholder in API. See docs/guide/07-containers.md. */
class Fetch {
    public static void main(String[] arguments) throws Exception {
        URI proxy = URI.create(System.getenv("HTTPS_PROXY"));
        String login = Base64.getEncoder().encodeToString(proxy.getUserInfo().getBytes());
        HttpClient client = HttpClient.newBuilder()
            .proxy(ProxySelector.of(new InetSocketAddress(proxy.getHost(), proxy.getPort())))
            .build();
        HttpRequest request = HttpRequest.newBuilder(URI.create(arguments[0]))
            .header("Proxy-Authorization", "Basic " + login)
            .header("Authorization", "Bearer " + System.getenv("API"))
            .build();
        HttpResponse<String> response = client.send(request, HttpResponse.BodyHandlers.ofString());
        System.out.println(response.version() + " " + response.body());
    }
}
