export async function read(api) {
  const orders = [];
  for (let url = `${api}/orders`; url;) {
    const response = await fetch(url);
    orders.push(...await response.json());
    url = response.headers.get("link")?.match(/<(.*)>; rel="next"/)?.[1];
  }
  return [...new Map(orders.map((order) => [order.id, order])).values()];
}
